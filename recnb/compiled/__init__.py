"""Vector rows and sparse products that several compiled loops share."""
