# Compiles one generated file PARTS times.
OBJECTS = $(patsubst %,part%.o,$(shell seq $(PARTS)))

all: $(OBJECTS)
	@echo "result: $$(nm $^ | grep -c " T f" | xargs -I{} expr {} / $(PARTS))"

part%.o:
	$(CC) -O2 -c -o $@ $(DATA)/functions.c
