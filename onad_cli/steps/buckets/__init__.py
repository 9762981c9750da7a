"""`--every`: one record for each key and interval, in place of the input's."""
