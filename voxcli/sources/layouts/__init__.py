"""The folders of well-known datasets. `recognition.py` says what a module here must have."""
