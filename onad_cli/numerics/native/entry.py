"""The C function through which Python calls a kernel: `entry(arguments, classes)`.

It returns `classes` itself if the arguments are of other types than it was compiled for.
"""

import itertools
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np import arrayobj

from onad_cli.numerics.native.signature import (
    ALIGNED,
    CONTIGUOUS,
    WRITABLE,
    ArrayType,
    TupleType,
    Type,
)

_POINTER, _INT, _SIZE = cgutils.voidptr_t, cgutils.int32_t, cgutils.intp_t
# numpy's PyArrayObject_fields: its head, data, nd, dimensions, strides, base, descr, flags.
_HEAD = ir.ArrayType(cgutils.int8_t, object.__basicsize__)
_ARRAY = ir.LiteralStructType(
    [_HEAD, _POINTER, _INT, _SIZE.as_pointer(), _SIZE.as_pointer(), _POINTER, _POINTER, _INT]
)
_DATA, _DIMENSIONS, _SHAPE, _STRIDES, _DTYPE, _FLAGS = 1, 2, 3, 4, 6, 7


def numba_type(own: Type) -> Any:
    if isinstance(own, TupleType):
        return types.BaseTuple.from_types(list(map(numba_type, own.members)), own.kind)
    if not isinstance(own, ArrayType):
        return types.none if own is None else numba.from_dtype(own)
    return types.Array(
        numba.from_dtype(own.dtype),
        own.dimensions,
        "C" if own.flags & CONTIGUOUS else "A",
        readonly=not own.flags & WRITABLE,
        aligned=bool(own.flags & ALIGNED),
    )


class _Unpacker:
    """It walks the arguments in the order of `classes_of`."""

    def __init__(self, context: Any, builder: Any, classes: Any) -> None:
        self._context, self._builder, self._classes = context, builder, classes
        self.python = context.get_python_api(builder)
        self._places = itertools.count()
        self._refusal = builder.append_basic_block()
        with builder.goto_block(self._refusal):
            self.python.incref(classes)
            builder.ret(classes)

    def _require(self, first: Any, second: Any) -> None:
        rest = self._builder.append_basic_block()
        self._builder.cbranch(self._builder.icmp_unsigned("==", first, second), rest, self._refusal)
        self._builder.position_at_end(rest)

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [each.type for each in arguments])
        function = cgutils.get_or_insert_function(self._builder.module, kind, name)
        return self._builder.call(function, arguments)

    def _next_class(self) -> Any:
        return self.python.tuple_getitem(self._classes, next(self._places))

    def unpack(self, own: Type, given: Any) -> Any:
        self.python.decref(kind := self._call("PyObject_Type", _POINTER, given))
        self._require(kind, self._next_class())
        if isinstance(own, ArrayType):
            return self._array(own, given)
        if not isinstance(own, TupleType):
            return self.python.to_native_value(numba_type(own), given).value
        self._require(self.python.tuple_size(given), _SIZE(len(own.members)))
        members = [
            self.unpack(each, self.python.tuple_getitem(given, at))
            for at, each in enumerate(own.members)
        ]
        return self._context.make_tuple(self._builder, numba_type(own), members)

    def _array(self, own: ArrayType, given: Any) -> Any:
        builder, equal = self._builder, _INT(2)
        fields = builder.bitcast(given, _ARRAY.as_pointer())

        def load(pointer: Any, *place: int) -> Any:
            return builder.load(cgutils.gep_inbounds(builder, pointer, *place))

        dtypes = load(fields, 0, _DTYPE), self._next_class()
        self._require(self._call("PyObject_RichCompareBool", _INT, *dtypes, equal), _INT(1))
        self._require(load(fields, 0, _DIMENSIONS), _INT(own.dimensions))
        flags = builder.and_(load(fields, 0, _FLAGS), _INT(CONTIGUOUS | ALIGNED | WRITABLE))
        self._require(flags, _INT(own.flags))
        shape, strides = (
            [load(load(fields, 0, field), axis) for axis in range(own.dimensions)]
            for field in (_SHAPE, _STRIDES)
        )
        array = self._context.make_array(numba_type(own))(self._context, builder)
        data = builder.bitcast(load(fields, 0, _DATA), array.data.type)
        arrayobj.populate_array(array, data, shape, strides, _SIZE(own.dtype.itemsize), None)
        return array._getvalue()


def entry_module(name: str, signature: TupleType, compiled: Any) -> Any:
    """The kernel runs without the GIL. All that it can raise is a failed check of bounds."""
    context, callee = compiled.target_context, compiled.fndesc
    module = context.create_module(name)
    entry = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER, _POINTER]), name)
    builder = ir.IRBuilder(entry.append_basic_block())
    unpacker = _Unpacker(context, builder, entry.args[1])
    arguments = cgutils.unpack_tuple(builder, unpacker.unpack(signature, entry.args[0]))
    python, function = unpacker.python, context.declare_function(module, callee)
    thread = python.save_thread()
    status, result = context.call_conv.call_function(
        builder, function, callee.restype, callee.argtypes, arguments, attrs=("noinline",)
    )
    python.restore_thread(thread)
    with builder.if_then(status.is_error, likely=False):
        python.err_set_string("PyExc_IndexError", f"an index is out of bounds in {callee.qualname}")
        builder.ret(python.get_null_object())
    builder.ret(python.from_native_value(callee.restype, result))
    return module
