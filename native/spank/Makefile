# Builds the SPANK plugin against this site's Slurm. Do it again for each major release.
#   make [SLURM_INCLUDE=/opt/slurm/include] [PLUGIN=/usr/lib/affinityd/affinity.so]
SLURM_INCLUDE ?= /usr/include
PLUGIN ?= affinity.so
CFLAGS ?= -O2 -Wall -Wextra -fstack-protector-strong
SOURCES = plugin.c spec_check.c $(addprefix ../hook/,client.c memory.c reply.c task.c text.c)

# Renamed into place: running slurmstepds have the old file mapped.
.PHONY: plugin
plugin:
	$(CC) $(CFLAGS) -std=gnu11 -D_GNU_SOURCE -I$(SLURM_INCLUDE) -fPIC -fvisibility=hidden \
		-shared -o $(PLUGIN).new $(SOURCES)
	mv $(PLUGIN).new $(PLUGIN)
