"""The queue wrappers in utils/. They import only the standard library and tdsv.errors, so that they start quickly."""
