"""Translates another library's image transform into the arguments of an `Image`.

No such library is imported: steps are known by the full names of their exact classes.
"""
