"""Ways in which physics schemes hold their settings, each as a driver with its kernel."""

from support.columns import driver, program

TYPES = """
module types
  use kinds, only: wp
  type species_type
    real(wp) :: mass = 2
    integer :: n = 2
    real(wp), allocatable :: rates(:), missing(:), load(:,:)
  contains
    procedure :: rate => rate_of
  end type
  type base_type
    integer :: n = 3
    real(wp), allocatable :: weights(:)
    character(:), allocatable :: title
  end type
  type, extends(base_type) :: settings_type
    real(wp) :: offset = 1
    logical, allocatable :: active(:)
    real(wp), allocatable :: work(:,:)
    type(species_type) :: pair(2)
    type(species_type), allocatable :: species(:), none(:)
  end type
  type view_type
    real(wp), pointer :: values(:) => null()
  end type
  type views_type
    real(wp), pointer :: values(:) => null()
    type(view_type), pointer :: list(:) => null()
  end type
  type table_type
    private
    real(wp), allocatable :: values(:)
  contains
    procedure :: at, load
  end type
  type(settings_type), protected :: guarded
  type(settings_type), pointer :: aimed => null()
contains
  subroutine make(s, nproma, nblk)
    class(settings_type), intent(out) :: s
    integer, intent(in) :: nproma, nblk
    integer :: js
    s%weights = [1, 2, 3, 4, 5, 6]
    s%title = 'moist'
    s%active = [.true., .false., .true., .true., .false.]
    allocate(s%work(nproma, nblk), source=1._wp)
    allocate(s%species(0:2))
    do js = 0, 2
      s%species(js)%rates = [js, 2 * js, 7]
      s%species(js)%mass = js + 1
    end do
    s%pair = s%species(1:2)
  end subroutine
  subroutine make_own(nproma, nblk)
    integer, intent(in) :: nproma, nblk
    call make(guarded, nproma, nblk)
    allocate(aimed)
    call make(aimed, nproma, nblk)
  end subroutine
  pure real(wp) function rate_of(self, n)
    class(species_type), intent(in) :: self
    integer, intent(in) :: n
    rate_of = self%rates(n) * self%mass
  end function
  subroutine each_species(kidia, kfdia, klon, ps, n, species)
    integer, intent(in) :: kidia, kfdia, klon, n
    real(wp), intent(inout) :: ps(klon)
    type(species_type), intent(in) :: species(0:n-1)
    integer :: jl, js
    do js = 0, ubound(species, 1)
      do jl = kidia, kfdia
        ps(jl) = ps(jl) + species(js)%rates(2) * (js + 1)
      end do
    end do
  end subroutine
  pure real(wp) function at(self, n)
    class(table_type), intent(in) :: self
    integer, intent(in) :: n
    at = self%values(n)
  end function
  subroutine load(self)
    class(table_type), intent(out) :: self
    self%values = [3, 1, 4, 1, 5]
  end subroutine
end module types
"""
KERNEL = """
subroutine {name}(kidia, kfdia, klon, ibl, ps, s)
  use types
  integer, intent(in) :: kidia, kfdia, klon, ibl
  real(wp), intent(inout) :: ps(klon)
  {dummy}
  integer :: jl, js
  {body}
end subroutine
"""
READ, MAKE = "type(settings_type), intent(in) :: s", "call make(s, nproma, nblk)"
OWN = f"type(settings_type) :: s\n{MAKE}"


def columns(statement):
    return f"do jl = kidia, kfdia\n{statement}\nend do"


def adding(value):
    return columns(f"ps(jl) = ps(jl) + {value}")


def over_species(first, last, value):
    return f"do js = {first}, {last}\n{adding(value)}\nend do"


WEIGHTED = adding("s%weights(2) * s%offset")
FORMS = {
    "polymorphic": {
        "body": WEIGHTED,
        "dummy": "class(settings_type), intent(in) :: s",
        "own": f"class(settings_type), allocatable :: s\nallocate(s)\n{MAKE}",
    },
    "parent_type": {
        "body": adding("s%weights(s%n)"),
        "dummy": "type(base_type), intent(in) :: s",
        "actual": "s%base_type",
    },
    "parent_member": {"body": adding("s%base_type%weights(1) + s%weights(2)")},
    "scalars_only": {"body": adding("s%offset * s%n")},
    "nothing_used": {"body": adding("1")},
    "array_syntax": {"body": "ps(kidia:kfdia) = s%weights(kidia:kfdia) + sum(s%weights) + count(s%active)"},
    "sized_by_members": {
        "body": "real(wp) :: z(klon, s%n), y(klon, size(s%weights))\n"
        + columns("z(jl,:) = s%weights(:s%n)\ny(jl,:) = s%weights")
        + "\n"
        + adding("z(jl,2) + y(jl,6)")
    },
    "associated_in_kernel": {
        "body": f"associate (w => s%weights, o => s%pair(2))\n{adding('w(3) + o%rates(2)')}\nend associate"
    },
    "written": {
        "body": columns("s%work(jl,ibl) = ps(jl) + s%offset"),
        "dummy": "type(settings_type), intent(inout) :: s",
        "epilogue": "ps = s%work",
    },
    "allocatable_object": {"body": WEIGHTED, "own": f"type(settings_type), allocatable :: s\nallocate(s)\n{MAKE}"},
    "saved_object": {"body": WEIGHTED, "own": f"type(settings_type), save :: s\n{MAKE}"},
    "protected_object": {"body": WEIGHTED, "own": "", "actual": "guarded"},
    "module_pointer": {"body": WEIGHTED, "own": "", "actual": "aimed"},
    "named_module_pointer": {"body": adding("aimed%weights(2) + guarded%weights(3) + aimed%offset")},
    "element_for_block": {
        "body": WEIGHTED,
        "own": "type(settings_type) :: s(5)\n"
        "do ibl = 1, 5\ncall make(s(ibl), nproma, nblk)\ns(ibl)%offset = ibl\nend do",
        "actual": "s(ibl)",
    },
    "fixed_species": {"body": adding("s%species(1)%rates(2)")},
    "over_pair": {"body": over_species(1, 2, "s%pair(js)%rates(2) * s%pair(js)%mass")},
    "over_species": {"body": over_species(0, "size(s%species) - 1", "s%species(js)%rates(2) * s%species(js)%mass")},
    "array_of_objects": {
        "body": over_species(1, 3, "s(js)%rates(1) * s(js)%mass"),
        "dummy": "type(species_type), intent(in) :: s(:)",
        "actual": "s%species",
    },
    "named_species": {"body": over_species(0, 2, "guarded%species(js)%rates(2)")},
    "species_passed_on": {
        "body": "call each_species(kidia, kfdia, klon, ps, 2, s%pair)\n"
        + over_species("lbound(s%species, 1)", 2, "s%species(js)%rate(s%n) + rate_of(s%species(s%n - 1), 1)")
    },
    "species_if_there": {
        "body": "if (allocated(s%none)) ps(kidia:kfdia) = s%none(1)%mass\n"
        + columns("js = 1\nif (.not. allocated(s%pair(js)%missing)) ps(jl) = s%pair(js)%rates(s%pair(js + 1)%n)")
    },
    "species_written": {
        "body": "do js = 1, 2\n" + columns("s%pair(js)%load(jl,ibl) = ps(jl) * js") + "\nend do",
        "dummy": "type(settings_type), intent(inout) :: s",
        "own": f"{OWN}\ndo jk = 1, 2\nallocate(s%pair(jk)%load(nproma, nblk), source=0._wp)\nend do",
        "epilogue": "ps = s%pair(1)%load + 3 * s%pair(2)%load",
    },
    "species_associated": {
        "body": "associate (all => s%species)\ndo js = 0, size(all) - 1\nassociate (one => all(js), two => s%pair(2))\n"
        + adding("one%rates(2) * all(js)%mass + one%rate(1) + two%mass + merge(1, 0, allocated(one%missing))")
        + "\nend associate\nend do\ncall each_species(kidia, kfdia, klon, ps, 3, all)\nend associate"
    },
    "subscript_changes": {
        "body": f"js = 1\nassociate (one => s%species(js))\njs = 2\n{adding('one%mass')}\nend associate"
    },
    "pointers_only": {
        "body": adding("s%values(2) + s%list(1 + mod(jl, 2))%values(3)"),
        "dummy": "type(views_type), intent(in) :: s",
        "own": "type(views_type) :: s\ns%values => aimed%weights\nallocate(s%list(2))\n"
        "s%list(1)%values => aimed%pair(1)%rates\ns%list(2)%values => aimed%weights(2:)",
    },
    "section_of_species": {
        "body": over_species(1, 2, "s(js)%rates(1)"),
        "dummy": "type(species_type), intent(in) :: s(:)",
        "actual": "s%species(1:)",
    },
    "string": {"body": columns("if (s%title == 'moist') ps(jl) = len(s%title)")},
    "private_members": {
        "body": adding("s%at(3)"),
        "dummy": "type(table_type), intent(in) :: s",
        "own": "type(table_type) :: s\ncall s%load()",
    },
}


def sources(names):
    kernels, drivers = [], {}
    for name in names:
        form = {"dummy": READ, "own": OWN, "actual": "s", "epilogue": ""} | FORMS[name]
        kernels.append(KERNEL.format(name=f"{name}_kernel", **form))
        call = f"call {name}_kernel(1, icend, nproma, ibl, ps(:,ibl), {form['actual']})"
        drivers[name] = driver(name, call, uses="use types", declarations=form["own"], epilogue=form["epilogue"])
    setup = "call make_own(nproma, nblk)"
    return program(kernels, drivers, extra={"types.F90": TYPES}, uses="use types", setup=setup)
