"""Weft's virtual threads in gdb, for a live process or a core file. It only reads memory.

The library publishes the offsets of its fields in weftDebuggerLayout, and so may be stripped.
"""

import os
import re
import struct
from collections import namedtuple

import gdb
import gdb.unwinder

VirtualThread = namedtuple("VirtualThread", "id name state carrier os_thread stack_pointer thread_pointer hibernating")
FrameId = namedtuple("FrameId", "sp pc")

# The words of a parked thread's SavedRegisters. None stands for one that gdb has no use for.
SAVED = {
    "i386:x86-64": ["r12", "r13", "r14", "r15", "rbx", "rbp", None, "pc"],
    "aarch64": [f"x{n}" for n in range(19, 31)] + ["pc", None],
}

# The register, where the thread's table of TLS blocks is named, and on which side static TLS lies.
TlsAbi = namedtuple("TlsAbi", "register dtv direction")
TLS_ABI = {"i386:x86-64": TlsAbi("fs_base", 8, -1), "aarch64": TlsAbi("tpidr", 0, 1)}

# What to pass over in an expression (literals, members, gdb's variables, numbers), or else a name.
NAME = r"(?:\(anonymous namespace\)|[A-Za-z_]\w*)"
TOKEN = re.compile(rf"""(?:"(?:\\.|[^"\\])*"|'\\?.'|(?:\.|->|\$)\s*\w+|\d\w*)|((?:::|'[^']+'(?:::)?)?{NAME}(?:::{NAME})*|'[^']+')""")


def read(address, form):
    return struct.unpack(form, gdb.selected_inferior().read_memory(address, struct.calcsize(form)))


def word(address):
    return read(address, "Q")[0]


def elements(vector, size):
    return range(*read(vector, "QQ"), size)


class Runtime:
    def __init__(self):
        try:
            text = gdb.parse_and_eval("*(char**) &weftDebuggerLayout")
        except gdb.error as error:
            raise gdb.GdbError("There is no running program with Weft here.") from error
        if not text:
            raise gdb.GdbError("Weft has not started.")
        fields = dict(line.split(" ", 1) for line in text.string().splitlines())
        self.at = {name: int(value) if value.isdigit() else value for name, value in fields.items()}
        self.carriers = [word(pointer) for pointer in elements(self.at["carriers"], 8)]

    def threads(self):
        at = self.at
        for slab in elements(at["slabs"], 8):
            for stack in elements(word(slab) + at["slab.stacks"], at["stack.bytes"]):
                if fiber := word(stack + at["stack.owner"]):
                    yield self.thread(stack, fiber)

    def thread(self, stack, fiber):
        at = self.at
        text, size = read(word(fiber + at["fiber.label"]) or fiber + at["fiber.name"], "QQ")
        carrier = word(fiber + at["fiber.carrier"])
        if word(stack + at["stack.suspendSeq"]) == 0:
            state = "running"
        elif read(fiber + at["fiber.state"], "I")[0] & at["fiber.open"]:
            state = "waiting for " + at[f"reason.{read(fiber + at['fiber.reason'], 'B')[0]}"]
        else:
            state = "runnable"
        return VirtualThread(
            id=word(fiber + at["fiber.id"]),
            name=read(text, f"{size}s")[0].decode(errors="replace") if size else "",
            state=state,
            carrier=self.carriers.index(carrier) if carrier else None,
            os_thread=read(word(carrier + at["core.carrier"]) + at["carrier.osThread"], "i")[0] if carrier else None,
            stack_pointer=word(stack + at["stack.pointer"]) + at["registers"],
            thread_pointer=word(stack + at["stack.threadPointer"]),
            hibernating=word(stack + at["stack.hibernated"]) != 0)

    @staticmethod
    def saved_registers(thread):
        if thread.hibernating:
            raise gdb.GdbError("It is hibernating, so its stack is not in place. threadDump() shows it.")
        names = SAVED[gdb.selected_inferior().architecture().name()]
        registers = dict(zip(names, read(thread.stack_pointer, f"{len(names)}Q")))
        registers.pop(None, None)
        if not registers["pc"]:
            raise gdb.GdbError("Its stack is blank. A core from gcore lacks the stacks; the kernel's has them.")
        return {**registers, "sp": thread.stack_pointer + 8 * len(names)}


class Splice(gdb.unwinder.Unwinder):
    """Makes a parked thread the caller of the innermost frame. A core's registers cannot be set."""

    def __init__(self):
        super().__init__("weft")
        self.registers = None
        self.innermost = None
        self.thread_pointer = None

    def __call__(self, frame):
        if not self.registers or int(frame.read_register("sp")) != self.innermost:
            return None

        def value(name, number):
            return gdb.Value(number).cast(frame.read_register(name).type)

        info = frame.create_unwind_info(FrameId(value("sp", self.registers["sp"] - 8), frame.read_register("pc")))
        for name, number in self.registers.items():
            info.add_saved_register(name, value(name, number))
        return info

    def use(self, registers):
        self.registers = None
        gdb.invalidate_cached_frames()
        if registers:
            self.innermost = int(gdb.newest_frame().read_register("sp"))
            self.registers = registers
            gdb.invalidate_cached_frames()


SPLICE = Splice()


def describe(thread):
    return f"#{thread.id} {thread.name!r} {thread.state}, carrier {thread.carrier}"


def select(argument):
    """Selects the thread's innermost frame."""
    runtime = Runtime()
    wanted = argument.strip()
    found = [thread for thread in runtime.threads() if wanted in (str(thread.id), f"#{thread.id}", thread.name)]
    if len(found) != 1:
        raise gdb.GdbError(f"{len(found)} virtual threads have the id or name {wanted!r}; see 'weft threads'.")
    thread, = found
    SPLICE.use(None)
    print(describe(thread))
    if thread.state == "running":
        next(own for own in gdb.selected_inferior().threads() if own.ptid[1] == thread.os_thread).switch()
        frame = gdb.newest_frame()
    else:
        SPLICE.use(runtime.saved_registers(thread))
        SPLICE.thread_pointer = thread.thread_pointer
        frame = gdb.newest_frame()
        while frame.pc() != SPLICE.registers["pc"] or frame.read_register("sp") != SPLICE.registers["sp"]:
            frame = frame.older()
    frame.select()


def thread_pointer(abi):
    frame = gdb.newest_frame()
    if SPLICE.registers and int(frame.read_register("sp")) == SPLICE.innermost:
        return SPLICE.thread_pointer
    return int(frame.read_register(abi.register))


def loader_field(link_map, name):
    """glibc describes a field to debuggers by its size, its count and its offset."""
    return word(link_map + read(int(gdb.parse_and_eval(f"(long) &_thread_db_link_map_{name}")), "3I")[2])


def link_map_of(file):
    objfile = next(objfile for objfile in gdb.objfiles() if file in (objfile.filename, objfile.username))
    path = (objfile.owner or objfile).filename  # It may be a file of debugging information.
    link_map = word(int(gdb.parse_and_eval("(long) &_r_debug")) + 8)
    if path == gdb.current_progspace().filename:
        return link_map
    while link_map:
        loaded = gdb.parse_and_eval(f"*(char**) {link_map + 8}").string()
        if loaded and os.path.basename(os.path.realpath(loaded)) == os.path.basename(os.path.realpath(path)):
            return link_map
        link_map = word(link_map + 24)
    raise gdb.GdbError(f"{path} is not among the loaded libraries.")


def tls_block(file):
    """Where the selected thread has the variables of a program or library."""
    abi = TLS_ABI[gdb.selected_inferior().architecture().name()]
    link_map, pointer, absent = link_map_of(file), thread_pointer(abi), 2**64 - 1
    if 0 < (offset := loader_field(link_map, "l_tls_offset")) < absent - 1:
        return pointer + abi.direction * offset
    dtv, module = word(pointer + abi.dtv), loader_field(link_map, "l_tls_modid")
    if module > word(dtv - 16) or (block := word(dtv + 16 * module)) in (0, absent):
        raise gdb.GdbError(f"This thread has not yet used the thread-local variables of {file}.")
    return block


def with_own_variables(expression):
    """gdb looks for a thread_local in the OS thread's storage, so this puts addresses in place of such names."""

    def locate(token):
        try:
            place = token[1] and gdb.execute(f"info address {token[1]}", to_string=True)
        except gdb.error:
            return token[0]
        found = re.search(r"thread-local variable at offset (\w+) in the thread-local storage for `(.*)'", place or "")
        if not found or not gdb.selected_thread():
            return token[0]
        return f"({{__typeof__({token[1]})}} {tls_block(found[2]) + int(found[1], 16):#x})"

    options = re.match(r"(?:-.*?\s--\s+)?(?:/\w+)?", expression)[0]
    return options + TOKEN.sub(locate, expression[len(options):])


class Print(gdb.Command):
    """Print the value of an expression, in which a thread_local is the virtual thread's.
That is the one from "weft select", or else the one that the selected OS thread is running.
Usage: print [[OPTION]... --] [/FMT] [EXP]
The options and formats are in "help call" and "help x"."""

    def __init__(self):
        super().__init__("print", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument, from_tty):
        try:
            gdb.execute("call " + with_own_variables(argument), from_tty)
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from error


class Weft(gdb.Command):
    """Commands for Weft's virtual threads."""

    def __init__(self):
        super().__init__("weft", gdb.COMMAND_STACK, prefix=True)

    def invoke(self, _argument, _from_tty):
        gdb.execute("help weft")


class Threads(gdb.Command):
    """List the virtual threads that have started.
Usage: weft threads [PART OF A NAME]"""

    def __init__(self):
        super().__init__("weft threads", gdb.COMMAND_STACK)

    def invoke(self, argument, _from_tty):
        for thread in sorted(Runtime().threads()):
            if argument.strip() in thread.name:
                print(describe(thread))


class Backtrace(gdb.Command):
    """Print a virtual thread's backtrace.
Usage: weft bt ID|NAME"""

    def __init__(self):
        super().__init__("weft bt", gdb.COMMAND_STACK)

    def invoke(self, argument, _from_tty):
        before = gdb.selected_thread()
        try:
            select(argument)
            frame, count = gdb.selected_frame(), 0
            while frame:
                frame, count = frame.older(), count + 1
            gdb.execute(f"backtrace -{count}")
        finally:
            SPLICE.use(None)
            if before:
                before.switch()


class Select(gdb.Command):
    """Select a virtual thread's frames, for up, down and print. With no argument, leave them.
Usage: weft select [ID|NAME]"""

    def __init__(self):
        super().__init__("weft select", gdb.COMMAND_STACK)

    def invoke(self, argument, _from_tty):
        if argument.strip():
            select(argument)
        else:
            SPLICE.use(None)


def forget_selection(_event):
    SPLICE.registers = None


gdb.unwinder.register_unwinder(None, SPLICE, replace=True)
gdb.events.cont.connect(forget_selection)
for command in (Weft, Threads, Backtrace, Select, Print):
    command()
