// A second entry, of soft links into the first, for GSAS-II.
//
// Its importer reads the first NXentry by name, and takes every list in it that is as long as the
// rows for a parameter of the sample. It fails on lists of strings, which /entry has to have.
#pragma once

#include "output/description.hpp"
#include "output/hdf5_node.hpp"

namespace ringsum::nexus {

// Once /entry is complete. GSAS-II reads only 2θ in degrees, so other results get none.
void add_gsas_entry(const Hdf5Node& root, const Description& description, const RowFacts& first);

}  // namespace ringsum::nexus
