"""Let a dataset grow from another, and share its bytes."""

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    pass
