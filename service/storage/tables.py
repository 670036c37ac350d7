"""The schema as the newest migration leaves it. Callers' text is kept in bytes, which both
databases store unchanged; times are seconds since 1970 by the database's clock."""

from sqlalchemy import (
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    UniqueConstraint,
)

metadata = MetaData()

models = Table(
    "models",
    metadata,
    Column("id", String, primary_key=True),
    Column("name", String),
    Column("version", Integer),
    Column("created_at", Double, nullable=False, index=True),
    Column("summary", LargeBinary, nullable=False),
    Column("document", LargeBinary, nullable=False),
    UniqueConstraint("name", "version", name="uq_models_name_version"),
)

# Outlives its models, so that a deleted version's number is never given out again.
names = Table(
    "names",
    metadata,
    Column("name", String, primary_key=True),
    Column("last_version", Integer, nullable=False),
)

aliases = Table(
    "aliases",
    metadata,
    Column("name", String, primary_key=True),
    Column("alias", String, primary_key=True),
    Column("model_id", String, ForeignKey("models.id"), nullable=False, index=True),
)

receipts = Table(
    "receipts",
    metadata,
    Column("key", String, primary_key=True),
    Column("fingerprint", String, nullable=False),
    Column("created_at", Double, nullable=False, index=True),
    Column("status", Integer, nullable=False),
    Column("location", String),
    Column("body", LargeBinary, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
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

datasets = Table(
    "datasets",
    metadata,
    Column("id", String, primary_key=True),
    Column("created_at", Double, nullable=False, index=True),
    Column("manifest", LargeBinary, nullable=False),
)

blobs = Table(
    "blobs",
    metadata,
    Column("owner", String, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

uploads = Table(
    "uploads",
    metadata,
    Column("id", String, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("sha256", String, nullable=False, index=True),
    Column("request", LargeBinary, nullable=False),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("digest", String, primary_key=True),
    Column("expires_at", Double, nullable=False),
)
