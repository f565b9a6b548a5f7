"""What a conversion moves to and from the device, why, and how much: the report behind `loki-transform explain`."""
