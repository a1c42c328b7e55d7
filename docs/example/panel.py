"""Classifies a reading whenever `strobe` is high, and lights one LED per class until the next answer."""

from amaranth.back import rtlil
from amaranth.hdl import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from component.fan import fan


class Panel(wiring.Component):
    strobe: In(1)
    heat: In(4)
    load: In(4)
    leds: Out(3)

    def elaborate(self, platform):
        m = Module()
        m.submodules.classifier = classifier = fan()
        m.d.comb += [classifier.valid_i.eq(self.strobe), classifier.x_i.eq(Cat(self.heat, self.load))]
        with m.If(classifier.valid_o):
            m.d.sync += self.leds.eq(1 << classifier.class_o)
        return m


if __name__ == "__main__":
    print(rtlil.convert(Panel(), name="panel", emit_src=False))
