"""Chest films in the service: the DICOM receiver, the film agent, and Triton."""
