"""Calls spin() from many kinds of method, and from functions that only look like one."""

import functools
import time


def spin():
    end = time.thread_time() + 0.02
    while time.thread_time() < end:
        sum(range(300))


def decorate(method):
    @functools.wraps(method)
    def wrapper(self):
        method(self)

    return wrapper


def disguise(method):
    @functools.wraps(method)
    def disguised(self):
        method(self)

    return disguised


class Meta(type):
    def of_metaclass(cls):
        spin()


class Base(metaclass=Meta):
    def __new__(cls):
        spin()
        return super().__new__(cls)

    def inherited(self):
        spin()

    def overridden(self):
        spin()

    @classmethod
    def of_class(cls):
        spin()

    @property
    def value(self):
        return None

    @value.setter
    def value(self, _):
        spin()

    @decorate
    @decorate
    def decorated(self):
        spin()

    @disguise
    def disguised(self):
        spin()

    def __private(self):
        spin()

    def captured(self):
        (lambda: self.__private())()

    def generator(self):
        yield spin()

    class Inner:
        def nested(self):
            spin()


def assigned(self):
    spin()


def inherited(other):
    spin()


class Derived(Base):
    assigned = assigned
    nested = Base.Inner.nested

    def overridden(self):
        super().overridden()


class Copy:
    @functools.wraps(Base.inherited)
    def inherited(self):
        spin()


def make():
    class Local:
        def local(self):
            spin()

    return Local()


shape = Derived()
shape.inherited()
inherited(shape)
shape.overridden()
shape.of_class()
Derived.of_metaclass()
shape.value = 1
shape.decorated()
shape.disguised()
shape.captured()
list(shape.generator())
Base.Inner().nested()
shape.nested()
shape.assigned()
make().local()
Copy().inherited()
