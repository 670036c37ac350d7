"""The first schema."""

from alembic import op
from sqlalchemy import (
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    String,
    UniqueConstraint,
)

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "models",
        Column("id", String, primary_key=True),
        Column("name", String),
        Column("version", Integer),
        Column("created_at", Double, nullable=False, index=True),
        Column("summary", LargeBinary, nullable=False),
        Column("document", LargeBinary, nullable=False),
        UniqueConstraint("name", "version", name="uq_models_name_version"),
    )
    op.create_table(
        "names",
        Column("name", String, primary_key=True),
        Column("last_version", Integer, nullable=False),
    )
    op.create_table(
        "aliases",
        Column("name", String, primary_key=True),
        Column("alias", String, primary_key=True),
        Column("model_id", String, ForeignKey("models.id"), nullable=False, index=True),
    )
    op.create_table(
        "receipts",
        Column("key", String, primary_key=True),
        Column("fingerprint", String, nullable=False),
        Column("created_at", Double, nullable=False, index=True),
        Column("status", Integer, nullable=False),
        Column("location", String),
        Column("body", LargeBinary, nullable=False),
    )
    op.create_table(
        "jobs",
        Column("id", String, primary_key=True),
        Column("operation", String, nullable=False),
        Column("status", String, nullable=False),
        Column("progress", Double, nullable=False),
        Column("attempts", Integer, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("finished_at", Double),
        Column("lease", String),
        Column("leased_until", Double, nullable=False),
        Column("request", LargeBinary, nullable=False),
        Column("outcome", LargeBinary),
        Index("ix_jobs_status", "status", "created_at"),
    )
    op.create_table(
        "datasets",
        Column("id", String, primary_key=True),
        Column("created_at", Double, nullable=False, index=True),
        Column("manifest", LargeBinary, nullable=False),
    )
    op.create_table(
        "blobs",
        Column("owner", String, primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
