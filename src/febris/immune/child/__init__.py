"""One child, in Python: from a record or typed details to an answer."""
