"""What a user should know about the table and the fit. docs/codes.md gives each rule."""
