"""The passes that come with the tool. They use the public API alone, as a plug-in would."""
