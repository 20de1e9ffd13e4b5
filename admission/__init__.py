"""The admission webhook: a Flask app around pure review functions."""
