"""The public protocol, as pydantic models. It imports nothing else of treadle's."""
