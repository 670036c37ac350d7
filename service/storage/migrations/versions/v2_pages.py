"""What the pages keep: uploaded files, and who is signed in."""

from alembic import op
from sqlalchemy import Column, Double, LargeBinary, String

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "uploads",
        Column("id", String, primary_key=True),
        Column("created_at", Double, nullable=False),
        Column("sha256", String, nullable=False, index=True),
        Column("request", LargeBinary, nullable=False),
    )
    op.create_table(
        "sign_ins",
        Column("digest", String, primary_key=True),
        Column("expires_at", Double, nullable=False),
    )
