"""`regions: auto`: finds the block loops below a driver, and marks those that can be offloaded."""
