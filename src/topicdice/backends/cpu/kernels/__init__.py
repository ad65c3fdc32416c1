"""The vector type and the compiled inner loops. Keep this package flat: the cache key hashes its one directory."""
