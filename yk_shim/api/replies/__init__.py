"""The shape of every reply. These types both encode the replies and make the OpenAPI description.

A field that has its default is left out. The irregular spelling is YuniKorn's, and clients rely on it.
"""
