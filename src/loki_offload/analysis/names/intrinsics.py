"""The names of intrinsic procedures, by what they do with their arguments."""

from loki_offload.fortran.words import ALIAS_PREFIX


def _names(text: str) -> frozenset[str]:
    return frozenset(prefix + name for name in text.split() for prefix in ("", ALIAS_PREFIX))


# These look at the type, bounds or status of their first argument, and not at its values.
INQUIRIES = _names("""
    allocated associated bit_size digits epsilon extends_type_of huge is_contiguous kind lbound len maxexponent
    minexponent new_line precision present radix range rank same_type_as shape size sizeof storage_size tiny ubound
    c_sizeof
""")

ELEMENTAL_FUNCTIONS = _names("""
    abs achar acos acosh adjustl adjustr aimag aint anint asin asinh atan atan2 atanh bessel_j0 bessel_j1 bessel_y0
    bessel_y1 bge bgt ble blt btest ceiling char cmplx conjg cos cosh dble dim dprod dshiftl dshiftr erf erfc
    erfc_scaled exp exponent floor fraction gamma hypot iachar iand ibclr ibits ibset ichar ieor index int ior ishft
    ishftc leadz len_trim lge lgt lle llt log log10 log_gamma logical maskl maskr max merge merge_bits min mod
    modulo nearest nint not popcnt poppar real rrspacing scale scan set_exponent shifta shiftl shiftr sign sin sinh
    spacing sqrt tan tanh trailz verify alog alog10 amax0 amax1 amin0 amin1 amod cabs dabs dacos dasin datan datan2
    dcos dcosh dcmplx dexp dfloat dint dlog dlog10 dmax1 dmin1 dmod dnint dsign dsin dsinh dsqrt dtan dtanh float
    iabs idim idint idnint ifix isign max0 max1 min0 min1 sngl isnan ieee_is_nan ieee_is_finite
""")

TRANSFORMATIONAL_FUNCTIONS = _names("""
    all any bessel_jn bessel_yn count cshift dot_product eoshift findloc iall iany iparity matmul maxloc maxval
    minloc minval norm2 null pack parity product repeat reshape selected_char_kind selected_int_kind
    selected_real_kind spread sum transfer transpose trim unpack
""")

FUNCTIONS = INQUIRIES | ELEMENTAL_FUNCTIONS | TRANSFORMATIONAL_FUNCTIONS

# They may change their arguments, and only the host can run them.
SUBROUTINES = _names("""
    cpu_time date_and_time execute_command_line get_command get_command_argument get_environment_variable move_alloc
    mvbits random_number random_seed random_init system_clock abort exit flush getarg getenv sleep system
    c_f_pointer c_f_procpointer
""")

RUNTIME_PREFIXES = ("omp_", "acc_", "ieee_")
