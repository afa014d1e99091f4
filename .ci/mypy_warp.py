"""A mypy plugin: `@wp.struct` gives a class a constructor and attributes that mypy cannot see."""

from mypy.nodes import MemberExpr
from mypy.plugin import ClassDefContext, Plugin


def _open_up(context: ClassDefContext) -> None:
    if any(isinstance(d, MemberExpr) and d.name == "struct" for d in context.cls.decorators):
        context.cls.info.fallback_to_any = True


class WarpPlugin(Plugin):
    def get_customize_class_mro_hook(self, fullname: str) -> object:
        return _open_up


def plugin(version: str) -> type[Plugin]:
    return WarpPlugin
