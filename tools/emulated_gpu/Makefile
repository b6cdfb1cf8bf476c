CXXFLAGS = -std=gnu++20 -fPIC -fvisibility=hidden -ffp-contract=off -frounding-math \
           -fno-math-errno -fno-strict-aliasing -Wall -Wno-format-zero-length
OBJECTS = $(patsubst src/%.cpp,build/%.o,$(wildcard src/*.cpp))

build/libcuda.so.1: $(OBJECTS)
	$(CXX) -shared -Wl,-soname,libcuda.so.1 -o $@.new $^ -ldl && mv $@.new $@
	ln -sf libcuda.so.1 $(@D)/libcuda.so

# Only the interpreter's loops repay the time that optimising takes.
build/instructions.o build/machine.o: CXXFLAGS += -O2

build/%.o: src/%.cpp $(wildcard src/*.h)
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -c -o $@ $<
