from ettflow._core import ett, rules, store

__all__ = ["ett", "rules", "store"]
