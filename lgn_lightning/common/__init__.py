"""What every part may use: checks, text, arrays, files and the cache of native code."""
