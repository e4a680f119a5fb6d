"""Runs upstream AdaptDL's scheduler, with subclasses for what a shared cluster needs. It has an image of its own."""
