"""Output, aborts and error statuses in device code. The device records them, and the host acts after the launch."""
