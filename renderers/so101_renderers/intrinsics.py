"""The few machine operations that Warp's language lacks. Each has a plain CPU form."""

import warp as wp

FAR = 1.0e30


@wp.func_native("""
#if defined(__CUDA_ARCH__)
    const float4 v = __ldg(reinterpret_cast<const float4*>(table.data) + index);
    return wp::vec4(v.x, v.y, v.z, v.w);
#else
    return table.data[index];
#endif
""")
def load4(table: wp.array[wp.vec4], index: int) -> wp.vec4:
    """One 16-byte load, from a contiguous array that the running kernel does not write."""
    ...


@wp.func_native("""
    const volatile float* v = reinterpret_cast<const volatile float*>(table.data + index);
    return wp::vec4(v[0], v[1], v[2], v[3]);
""")
def load4_fresh(table: wp.array[wp.vec4], index: int) -> wp.vec4:
    """A load that sees what another thread wrote before its `fence`."""
    ...


@wp.func_native("""
#if defined(__CUDA_ARCH__)
    __threadfence();
#endif
""")
def fence() -> None:
    """Order this thread's earlier memory accesses before its later ones, for every thread."""
    ...


@wp.func
def as_int(value: float) -> int:
    return wp.cast(value, wp.int32)


@wp.func
def as_float(bits: int) -> float:
    return wp.cast(bits, wp.float32)


@wp.func_native("""
#if defined(__CUDA_ARCH__)
    return __ldg(reinterpret_cast<const unsigned int*>(table.data) + index);
#else
    return reinterpret_cast<const unsigned int*>(table.data)[index];
#endif
""")
def load_word(table: wp.array[wp.uint32], index: int) -> wp.uint32:
    """As `load4`, for four bytes."""
    ...


@wp.func_native("""
#if defined(__CUDA_ARCH__)
    asm volatile("prefetch.global.L1 [%0];" :: "l"(table.data + index));
#endif
""")
def prefetch(table: wp.array[wp.vec4], index: int) -> None:
    """Start to bring the 32 bytes about an element into the nearest cache, without waiting."""
    ...


@wp.func_native("wp::atomic_min(table.data + index, value);")
def lower_long(table: wp.array[wp.uint64], index: int, value: wp.uint64) -> None:
    """An atomic minimum, indexed as `load_long` is."""
    ...


@wp.func_native("return table.data[index];")
def load_long(table: wp.array[wp.uint64], index: int) -> wp.uint64:
    """Read a contiguous array, without the work that Warp does for strides and negative indices."""
    ...


@wp.func_native("""
#if defined(__CUDA_ARCH__)
    return rsqrtf(value);
#else
    return 1.0f / sqrtf(value);
#endif
""")
def inverse_root(value: float) -> float: ...


# A GPU converts between ints and floats eight times more slowly than it adds. Between 2**23 and
# 2**24 a float's low bits are a whole number, so the next three get by with adding.
_WHOLE = 1.5 * 2**23
_WHOLE_BITS = 0x4B400000


@wp.func
def nearest_int(value: float) -> int:
    """For values within 2**22 of zero."""
    return as_int(value + _WHOLE) - _WHOLE_BITS


@wp.func_native("""
#if defined(__CUDA_ARCH__)
    return __float_as_int(__fmaf_ru(a, b, 12582912.0f));
#else
    return (int)ceil((double)a * b);
#endif
""")
def ceil_of_product(a: float, b: float) -> int:
    """Return a number that is the same wherever ceil(a * b) is, for products below 2**22."""
    ...


@wp.func_native("""
#if defined(__CUDA_ARCH__)
    return __uint_as_float(__byte_perm(word, 0x4B400000, 0x7650 + place)) - 12582912.0f;
#else
    return (float)((word >> (8 * place)) & 255);
#endif
""")
def byte_of(word: wp.uint32, place: int) -> float:
    """Return one of a word's four bytes, counted from the lowest."""
    ...


@wp.func_native("""
#if defined(__CUDA_ARCH__)
    return __ffs(bits) - 1;
#else
    return __builtin_ctz(bits);
#endif
""")
def lowest_bit(bits: wp.uint32) -> int:
    """Return the place of the lowest bit that is set. There must be one."""
    ...


@wp.func
def xyz(value: wp.vec4) -> wp.vec3:
    return wp.vec3(value[0], value[1], value[2])


@wp.func
def with_w(value: wp.vec3, w: float) -> wp.vec4:
    return wp.vec4(value[0], value[1], value[2], w)


@wp.func_native("return reinterpret_cast<wp::uint64>(stack.data);")
def stack_address(stack: wp.array[int]) -> wp.uint64:
    """For `poke` and `peek`, which skip the strides that indexing reloads from local memory."""
    ...


@wp.func_native("reinterpret_cast<int*>(address)[index] = value;")
def poke(address: wp.uint64, index: int, value: int) -> None: ...


@wp.func_native("return reinterpret_cast<const int*>(address)[index];")
def peek(address: wp.uint64, index: int) -> int: ...


@wp.func
def quotient(a: int, b: int) -> int:
    """a // b where neither is negative, which is cheaper."""
    return int(wp.uint32(a) / wp.uint32(b))


@wp.func_native("""
#if defined(__CUDA_ARCH__)
    return __any_sync(0xFFFFFFFF, condition);
#else
    return condition;
#endif
""")
def in_any_lane(condition: bool) -> bool:
    """Ask all 32 threads of a warp, which brings them back in step. All of them must call it."""
    ...
