"""What statements and routines read and write."""
