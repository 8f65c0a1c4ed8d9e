"""Choosing an int8 form for each layer, and the layers that stay in fp32."""
