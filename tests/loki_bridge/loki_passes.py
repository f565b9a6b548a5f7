"""Passes as a user of Loki would write them."""

import os
import signal
import time

from loki import FindNodes, SubstituteExpressions, Transformation, Transformer, ir
from loki.batch import ModuleItem
from loki.expression import Sum, symbols


class Report(Transformation):
    """Says in a comment what it is given."""

    def __init__(self, horizontal=None):
        self.horizontal = horizontal

    def transform_subroutine(self, routine, **kwargs):
        item = kwargs["item"]
        seen = [kwargs["role"], kwargs["mode"], sorted(kwargs["targets"]), item.config.get("colour"), item.strict]
        seen += [kwargs["depths"][item], self.horizontal and self.horizontal.index]
        routine.body.prepend(ir.Comment(f"! {routine.name.lower()} {seen}"))


class Remember(Transformation):
    def transform_subroutine(self, routine, **kwargs):
        data = kwargs["item"].trafo_data
        data["arguments"] = {"symbols": set(routine.arguments[:1]), "pair": (1, "a"), "process": os.getpid()}
        data["function"] = lambda: None


class Recall(Transformation):
    def __init__(self, key="arguments"):
        self.key = key

    def transform_subroutine(self, routine, **kwargs):
        data = kwargs["item"].trafo_data.get(self.key)
        symbols = [(each.name, each.type.intent, each.scope is routine) for each in data["symbols"]]
        routine.body.prepend(ir.Comment(f"! {symbols} {data['pair']} {data['process'] == os.getpid()}"))


class Rename(Transformation):
    """Changes every statement that names a variable."""

    def transform_subroutine(self, routine, **kwargs):
        from loki import FindVariables

        found = [each for each in FindVariables(unique=False).visit(routine.ir) if each.name.lower() == "old"]
        renamed = SubstituteExpressions({each: each.clone(name="a_new_and_much_longer_name") for each in found})
        routine.spec, routine.body = renamed.visit(routine.spec), renamed.visit(routine.body)


class RemoveCalls(Transformation):
    def transform_subroutine(self, routine, **kwargs):
        calls = [call for call in FindNodes(ir.CallStatement).visit(routine.body) if call.name == "note"]
        routine.body = Transformer(dict.fromkeys(calls)).visit(routine.body)


class Twice(Transformation):
    def transform_subroutine(self, routine, **kwargs):
        calls = FindNodes(ir.CallStatement).visit(routine.body)
        routine.body = Transformer({call: (call.clone(source=None),) * 2 for call in calls}).visit(routine.body)


class ChangeInPlace(Transformation):
    """Alters expressions after they have been hashed."""

    def transform_subroutine(self, routine, **kwargs):
        for statement in FindNodes(ir.Assignment).visit(routine.body):
            if isinstance(statement.rhs, Sum):
                before = hash(statement.rhs)
                statement.rhs.children = (*statement.rhs.children, symbols.IntLiteral(0))
                routine.body.append(ir.Comment(f"! {statement.rhs} {hash(statement.rhs) == before}"))


class EveryRoutine(Transformation):
    item_filter = (ModuleItem,)
    traverse_file_graph = False

    def transform_module(self, module, **kwargs):
        for routine in module.subroutines:
            routine.body.prepend(ir.Comment(f"! {len(FindNodes(ir.Assignment).visit(routine.body))} assignments"))


class Sibling(Transformation):
    def transform_subroutine(self, routine, **kwargs):
        for sibling in routine.parent.subroutines:
            sibling.body.append(ir.CallStatement(symbols.ProcedureSymbol("extra", None), ()))


class Wrap(Transformation):
    """Puts the first statements of a routine into an IF construct."""

    def transform_subroutine(self, routine, **kwargs):
        body = routine.body.body
        routine.body._update(body=(ir.Conditional(condition=symbols.LogicLiteral("true"), body=body[:3]), *body[3:]))


class Misbehave(Transformation):
    def __init__(self, how):
        self.how = how

    def transform_subroutine(self, routine, **kwargs):
        if kwargs["role"] == "kernel":
            if self.how == "hang":
                time.sleep(60)
            if self.how == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            raise (SystemExit(3) if self.how == "exit" else ValueError("no luck"))


class CallNothing(Transformation):
    creates_items = True

    def transform_subroutine(self, routine, **kwargs):
        routine.body.append(ir.CallStatement(symbols.ProcedureSymbol("nothing", scope=routine), arguments=()))


class SettleFirstTest(Transformation):
    def transform_subroutine(self, routine, **kwargs):
        first = FindNodes(ir.Assignment).visit(routine.body)[0].rhs
        routine.body = SubstituteExpressions({first: symbols.LogicLiteral("true")}).visit(routine.body)


class Grow(Transformation):
    """Adds an import, a declaration and a first statement, each where Loki's own passes would."""

    def transform_subroutine(self, routine, **kwargs):
        from loki import BasicType, SymbolAttributes

        extra = symbols.Variable(name="extra", type=SymbolAttributes(BasicType.INTEGER), scope=routine)
        routine.variables += (extra,)
        routine.spec.prepend(ir.Import(module="iso_c_binding"))
        routine.body.prepend(ir.Assignment(lhs=extra, rhs=symbols.IntLiteral(1)))


class Rewrite(Transformation):
    """Puts any text in the place of a comment that starts with `!>`."""

    def transform_subroutine(self, routine, **kwargs):
        for node in FindNodes((ir.Comment, ir.CommentBlock)).visit(routine.ir):
            for comment in getattr(node, "comments", [node]):
                comment._update(text=comment.text.strip().removeprefix("!>"), source=None)
