"""JSON documents: one general mapping, and templates that repeat what it did, many times faster."""
