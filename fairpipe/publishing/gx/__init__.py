"""Great Expectations. It is slow to import, so only these modules do, and only on use."""

import warnings

# It imports PySpark wherever that is installed, though nothing here gives either a Spark frame.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
