"""Starts JupyterLab and the model server. Tasks import it from their volume, so it works in images of users' own."""
