"""`ardswatch demo`: the whole service on this machine, fed with real stays."""
