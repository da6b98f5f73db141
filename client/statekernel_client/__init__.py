"""The remote driver: a backend that reaches a worker over HTTP. It knows no rule."""
