"""`serve --front pyvoy`: the same daemon, with Envoy's HTTP/2 in place of grpcio's.

pyvoy embeds Python in Envoy. `launch` turns this process into that Envoy, `embedded` runs the
daemon inside it, and `server` stands in for grpcio's server, so every handler is used as it is.
"""
