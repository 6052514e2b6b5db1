"""HL7 v2 over TCP, in the minimal lower layer protocol."""
