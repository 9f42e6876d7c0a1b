from ettflow._core import edge, ett, rules, store

__all__ = ["edge", "ett", "rules", "store"]
