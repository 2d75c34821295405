"""A folder for each model. They are listed in `registry`, and do not import each other."""
