"""The names under which a record's template is known to the rest."""

TEMPLATE_ID, TEMPLATE = "onad_template_id", "onad_template"
KIND = "onad_kind"
"""The template as it is scored: after `GRAVE`, for a message at error level or worse."""
GRAVE = "[error] "
KEY_NAMES = (TEMPLATE_ID, TEMPLATE, "template_id", "template")
"""What `group_by` may call it."""
