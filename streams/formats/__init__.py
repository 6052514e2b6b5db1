"""Turn HL7 v2, FHIR and JSON rows into canonical events. Only `files` does any I/O."""
