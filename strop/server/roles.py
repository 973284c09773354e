from strop.app.roles import Role

__all__ = ["Role"]
