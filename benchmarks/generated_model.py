"""Writes a made-up weather model of any size: one driver above a tree of column kernels in the style of the IFS.

Kernels have long argument lists, ASSOCIATE, module data, derived types, branches, array syntax, a function of their
own and calls to shared utilities. A quarter are external routines with an included interface. It is valid Fortran.
"""

from __future__ import annotations

import argparse
import random
from pathlib import Path

FAN_OUT, SHARED = 4, 10
OTHER_FILES = 4 + 2 * SHARED  # those that hold no kernel
CONSTANTS = ("RG", "RD", "RCPD", "RTT", "RLVTT", "RETV")
INPUTS, TENDENCIES = ("PAP", "PT", "PQ", "PU"), ("PTENT", "PTENQ")
ARGUMENTS = "YDCST, KIDIA, KFDIA, KLON, KLEV, PTSPHY, &\n & PAP, PT, PQ, PU, PTENT, PTENQ, "
SIGNATURE = """\
USE PARKIND1, ONLY : JPIM, JPRB
USE YOMCST, ONLY : TCST
{uses}IMPLICIT NONE
TYPE(TCST), INTENT(IN) :: YDCST
INTEGER(KIND=JPIM), INTENT(IN) :: KIDIA, KFDIA  ! first and last column
INTEGER(KIND=JPIM), INTENT(IN) :: KLON, KLEV
REAL(KIND=JPRB), INTENT(IN) :: PTSPHY  ! time step
REAL(KIND=JPRB), INTENT(IN) :: PAP(KLON,KLEV), PT(KLON,KLEV)
REAL(KIND=JPRB), INTENT(IN) :: PQ(KLON,KLEV), PU(KLON,KLEV)
REAL(KIND=JPRB), INTENT(INOUT) :: PTENT(KLON,KLEV), PTENQ(KLON,KLEV)
REAL(KIND=JPRB), INTENT(OUT) :: PFLUX(KLON,KLEV+1)
"""
CONFIGURATION = """\
default: {role: kernel, expand: true, strict: true, disable: [dr_hook]}
routines:
  driver: {role: driver}
pipelines:
  scc:
    transformations: [scc]
  offload:
    transformations: [DataOffload]
"""
DRIVER = """\
SUBROUTINE DRIVER(YDCST, KLON, KLEV, KBLOCKS, PTSPHY, PAP, PT, PQ, PU, PTENT, PTENQ, PFLUX)
USE PARKIND1, ONLY : JPIM, JPRB
USE YOMCST, ONLY : TCST
USE KERNEL0_MOD, ONLY : KERNEL0
IMPLICIT NONE
TYPE(TCST), INTENT(IN) :: YDCST
INTEGER(KIND=JPIM), INTENT(IN) :: KLON, KLEV, KBLOCKS
REAL(KIND=JPRB), INTENT(IN) :: PTSPHY
REAL(KIND=JPRB), INTENT(IN), DIMENSION(KLON,KLEV,KBLOCKS) :: PAP, PT, PQ, PU
REAL(KIND=JPRB), INTENT(INOUT), DIMENSION(KLON,KLEV,KBLOCKS) :: PTENT, PTENQ
REAL(KIND=JPRB), INTENT(OUT) :: PFLUX(KLON,KLEV+1,KBLOCKS)
INTEGER(KIND=JPIM) :: IBL
!$loki data
DO IBL=1,KBLOCKS
  CALL KERNEL0(YDCST, 1, KLON, KLON, KLEV, PTSPHY, PAP(:,:,IBL), PT(:,:,IBL), PQ(:,:,IBL), PU(:,:,IBL), &
   & PTENT(:,:,IBL), PTENQ(:,:,IBL), PFLUX(:,:,IBL))
ENDDO
!$loki end data
END SUBROUTINE DRIVER
"""


def write_model(folder: Path, files: int, lines_per_file: int = 200) -> Path:
    """Write that many source files under `src`, and interfaces under `include`. Returns the configuration."""
    texts = {f"src/shared/{name}.F90": text for name, text in _shared_files().items()}
    kernels = files - len(texts)
    for number in range(kernels):
        texts[kernel_path(number)] = _kernel(number, kernels, lines_per_file + 1)
        if _is_external(number):
            head = f"SUBROUTINE KERNEL{number}({ARGUMENTS}PFLUX)\n{SIGNATURE.format(uses='')}"
            texts[f"include/kernel{number}.intfb.h"] = f"INTERFACE\n{head}END SUBROUTINE\nEND INTERFACE\n"
    for name, text in {**texts, "offload.yaml": CONFIGURATION}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "offload.yaml"


def kernel_path(number: int) -> str:
    return f"src/physics{number // 100}/kernel{number}.F90"


def one_kernel(body: list[str]) -> str:
    """The driver's kernel with other statements, which may use JL and ZSCALE."""
    head = f"SUBROUTINE KERNEL0({ARGUMENTS}PFLUX)\n{SIGNATURE.format(uses='')}"
    declarations = "INTEGER(KIND=JPIM) :: JL\nREAL(KIND=JPRB) :: ZSCALE"
    return _module("KERNEL0_MOD", "CONTAINS", head + declarations, *body, "END SUBROUTINE KERNEL0")


def _is_external(number: int) -> bool:
    return number % 4 == 3


def _module(name: str, *lines: str) -> str:
    return "\n".join([f"MODULE {name}", "USE PARKIND1", "IMPLICIT NONE", *lines, f"END MODULE {name}\n"])


def _shared_files() -> dict[str, str]:
    kinds = "INTEGER, PARAMETER :: JPIM = SELECTED_INT_KIND(9), JPRB = SELECTED_REAL_KIND(13,300)"
    hook = "SUBROUTINE DR_HOOK(CDNAME, KSWITCH, PKEY)\nCHARACTER(*) :: CDNAME\nINTEGER :: KSWITCH\nREAL(JPRB) :: PKEY"
    members = (f"  REAL(KIND=JPRB) :: {name}" for name in CONSTANTS)
    files = {
        "driver": DRIVER,
        "parkind1": f"MODULE PARKIND1\n{kinds}\nEND MODULE PARKIND1\n",
        "yomhook": _module("YOMHOOK", "LOGICAL :: LHOOK = .FALSE.", "CONTAINS", hook, "END SUBROUTINE DR_HOOK"),
        "yomcst": _module("YOMCST", "TYPE TCST", *members, "END TYPE TCST"),
    }
    for number in range(SHARED):
        knobs = (f"REAL(KIND=JPRB) :: RTUNE{knob} = 0.{knob + 1}_JPRB" for knob in range(40))
        files[f"yomtune{number}"] = _module(f"YOMTUNE{number}", *knobs, "REAL(KIND=JPRB) :: RPROFILE(200) = 1.0_JPRB")
        files[f"limit{number}_mod"] = _module(
            f"LIMIT{number}_MOD",
            f"CONTAINS\nSUBROUTINE LIMIT{number}(KIDIA, KFDIA, PLEAST, PFIELD)",
            "INTEGER(KIND=JPIM), INTENT(IN) :: KIDIA, KFDIA\nREAL(KIND=JPRB), INTENT(IN) :: PLEAST",
            "REAL(KIND=JPRB), INTENT(INOUT) :: PFIELD(:,:)",
            f"PFIELD(KIDIA:KFDIA,:) = MAX(PFIELD(KIDIA:KFDIA,:), PLEAST)\nEND SUBROUTINE LIMIT{number}",
        )
    return files


def _kernel(number: int, kernels: int, length: int) -> str:
    chance, name = random.Random(number), f"KERNEL{number}"
    callees = range(FAN_OUT * number + 1, min(FAN_OUT * number + FAN_OUT + 1, kernels))
    tuning, limit = chance.randrange(SHARED), f"LIMIT{chance.randrange(SHARED)}"
    knobs = [f"RTUNE{knob}" for knob in chance.sample(range(40), 3)]
    work = [f"ZWORK{each}" for each in chance.sample(range(100), 5)]
    scalars = [f"ZFAC{each}" for each in chance.sample(range(100), 4)]
    uses = [
        "USE YOMHOOK, ONLY : LHOOK, DR_HOOK",
        f"USE YOMTUNE{tuning}, ONLY : {', '.join(knobs)}, RPROFILE",
        f"USE {limit}_MOD, ONLY : {limit}",
        *(f"USE KERNEL{each}_MOD, ONLY : KERNEL{each}" for each in callees if not _is_external(each)),
    ]
    head = [
        *([] if _is_external(number) else [f"MODULE {name}_MOD", "CONTAINS"]),
        f"SUBROUTINE {name}({ARGUMENTS}PFLUX)",
        f"!**** *{name}* - adds the tendencies of one process, and returns its flux\n",
        SIGNATURE.format(uses="\n".join([*uses, ""])),
        *(f"REAL(KIND=JPRB) :: {each}(KLON,KLEV)" for each in work),
        f"REAL(KIND=JPRB) :: ZFLUX(KLON,KLEV+1), {', '.join(scalars)}",
        "REAL(KIND=JPRB) :: ZHOOK_HANDLE\nINTEGER(KIND=JPIM) :: JL, JK",
        *(f'#include "kernel{each}.intfb.h"' for each in callees if _is_external(each)),
        f"\nIF (LHOOK) CALL DR_HOOK('{name}',0,ZHOOK_HANDLE)",
        "ASSOCIATE(" + ", &\n & ".join(f"{each}=>YDCST%{each}" for each in CONSTANTS[:3]) + ")",
        *(f"{each}(KIDIA:KFDIA,:) = 0.0_JPRB" for each in work),
        *(f"{each} = PTSPHY*{chance.choice(knobs)}" for each in scalars),
        "PFLUX(KIDIA:KFDIA,1) = 0.0_JPRB",
    ]
    tail = [
        f"CALL {limit}(KIDIA, KFDIA, {knobs[0]}, {work[0]})",
        *(f"CALL KERNEL{each}({ARGUMENTS}ZFLUX)" for each in callees),
        "DO JK=1,KLEV\n  DO JL=KIDIA,KFDIA",
        f"    PFLUX(JL,JK+1) = SMOOTH{number}({work[0]}(JL,JK))*PAP(JL,JK)/RG\n  ENDDO\nENDDO",
        f"END ASSOCIATE\nIF (LHOOK) CALL DR_HOOK('{name}',1,ZHOOK_HANDLE)\nCONTAINS",
        f"ELEMENTAL REAL(KIND=JPRB) FUNCTION SMOOTH{number}(PX)\n  REAL(KIND=JPRB), INTENT(IN) :: PX",
        f"  SMOOTH{number} = PX/(1.0_JPRB + {knobs[1]}*ABS(PX))\nEND FUNCTION SMOOTH{number}",
        f"END SUBROUTINE {name}",
        *([] if _is_external(number) else [f"END MODULE {name}_MOD"]),
    ]
    operands = [
        *(f"{each}(JL,JK)" for each in (*INPUTS, *work)),
        *(f"{each}(JL,JK-1)" for each in (*INPUTS[:2], *work[:2])),
        *scalars, *knobs, *CONSTANTS[:3], *(f"YDCST%{each}" for each in CONSTANTS[3:]), "RPROFILE(JK)",
    ]  # fmt: skip
    targets = [*(f"{each}(JL,JK)" for each in work), scalars[0]]
    missing = length - sum(text.count("\n") + 1 for text in head + tail)
    body: list[str] = []
    while len(body) < missing - 5:
        body += _loop_nest(chance, operands, targets)
    return "\n".join([*head, *body, *tail, ""])


def _loop_nest(chance: random.Random, operands: list[str], targets: list[str]) -> list[str]:
    def term() -> str:
        first, second, value = *chance.sample(operands, 2), f"{chance.random():.3f}_JPRB"
        forms = ("{0}*{1}", "{2}*{0}", "MAX({0}, {2})", "({0} - {1})/{2}", "EXP(-ABS({0}))", "{0}**2")
        return chance.choice(forms).format(first, second, value)

    def assignment(indent: int) -> str:
        return f"{' ' * indent}{chance.choice(targets)} = {' + '.join(term() for _ in range(chance.randint(1, 3)))}"

    tendency = f"{chance.choice(TENDENCIES)}(JL,JK)"
    lines = [
        "",
        f"! Step {chance.randrange(100)}: exchange with the level above",
        "DO JK=2,KLEV",
        "  DO JL=KIDIA,KFDIA",
    ]
    # Each column sets the scalar before it reads it, so that the columns are independent.
    lines += [f"    {targets[-1]} = PT(JL,JK)*{chance.random():.3f}_JPRB"]
    lines += [assignment(4) for _ in range(chance.randint(1, 5))]
    if chance.random() < 0.6:
        lines += [f"    IF ({chance.choice(operands)} > {term()}) THEN", assignment(6), "    ELSE", assignment(6)]
        lines += ["    ENDIF"]
    return [*lines, f"    {tendency} = {tendency} &", f"     & + {term()}", "  ENDDO", "ENDDO"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--files", type=int, default=5000)
    options = parser.parse_args()
    write_model(options.folder, options.files)
