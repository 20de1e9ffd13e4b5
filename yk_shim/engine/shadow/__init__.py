"""The engine as an onlooker: it follows what another scheduler does, and reports where it would have differed."""
