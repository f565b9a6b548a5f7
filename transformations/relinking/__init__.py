"""What ModuleWrap and Dependency share: moving routines to a new name or module, and taking their callers along."""
