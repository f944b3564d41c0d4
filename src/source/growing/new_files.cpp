#include "source/growing/new_files.hpp"

#include <algorithm>

#include "common/names.hpp"
#include "source/files/numbered_name.hpp"

namespace ringsum {
namespace fs = std::filesystem;
namespace {

std::optional<size_t> counter_of(const NumberedName& name) {
  for (size_t field = name.fields.size(); field-- > 0;) {
    if (name.may_count(field)) return field;
  }
  return std::nullopt;
}

int64_t time_of_folder(const fs::path& folder) {
  return stamp_of(folder / ".").value_or(FileStamp{}).modified;
}

class GroupSupply final : public FileSupply {
 public:
  GroupSupply(FileGroup& group, const NewFiles& all, bool has_gaps)
      : group_(group), all_(all), has_gaps_(has_gaps), next_(group.files.begin()) {
    const NumberedName name(next_->second.input.file.filename().native());
    const std::optional<size_t> counter = counter_of(name);
    is_a_count_ = counter && name.is_padded(*counter);
    take();
  }
  GroupSupply(const GroupSupply&) = delete;
  GroupSupply& operator=(const GroupSupply&) = delete;
  ~GroupSupply() override { group_.ended.insert(last_.labels); }

  // Labels may change from file to file, unless the count has begun again under other ones.
  std::optional<NextFile> peek() override {
    constexpr int64_t longest_jump = 1000;
    const auto first = group_.files.upper_bound(count_);
    const bool has_rival = std::any_of(group_.files.begin(), first, [&](const auto& file) {
      return file.second.labels != last_.labels;
    });
    next_ = std::find_if(first, group_.files.end(), [&](const auto& file) {
      return !has_rival || file.second.labels == last_.labels;
    });
    if (next_ == group_.files.end()) return std::nullopt;
    NextFile next{next_->second.input};
    if (!group_.is_counted || !is_a_count_ || !has_gaps_) return next;
    if (next_->first - count_ > longest_jump) return std::nullopt;
    const NumberedName name(last_.input.file.filename().native());
    for (int64_t count = count_ + 1; count < next_->first; ++count) {
      next.passed.push_back(last_.input.file.parent_path() /
                            name.with_count(counter_of(name).value_or(0), count));
    }
    return next;
  }

  void pop() override {
    is_a_count_ |= next_->first == count_ + 1;
    take();
  }
  bool may_bring_more() const override { return !all_.is_complete(); }
  int64_t latest_time() const override { return group_.latest_time; }

 private:
  void take() {
    count_ = next_->first;
    last_ = std::move(group_.files.extract(next_).mapped());
  }

  FileGroup& group_;
  const NewFiles& all_;
  bool has_gaps_;            // a jump in the count is a lost file
  bool is_a_count_ = false;  // and not, say, temperatures
  std::multimap<int64_t, FileGroup::File>::iterator next_;
  int64_t count_ = 0;
  FileGroup::File last_;
};

}  // namespace

bool NewFiles::have_folders_changed() const {
  return std::ranges::any_of(folder_times_, [](const auto& folder) {
    return time_of_folder(folder.first) != folder.second;
  });
}

void NewFiles::watch_folder(const fs::path& folder) {
  folder_times_.try_emplace(folder, time_of_folder(folder));
}

// A folder's time does not show every change, so it is listed now and then in any case.
void NewFiles::look() {
  const PollClock::time_point start = PollClock::now();
  if (is_complete_ || (start < next_listing_ && !have_folders_changed())) return;
  for (auto& [folder, time] : folder_times_) time = time_of_folder(folder);
  bool are_all_named = true;
  for (const std::string& argument : options_.source.inputs) {
    const fs::path file = parse_input_name(argument).file;
    std::error_code ignored;
    are_all_named &= fs::is_regular_file(file, ignored);
    watch_folder(fs::is_directory(file, ignored) ? file : file.parent_path());
    try {
      search_inputs(
          {argument}, options_.source.recursive,
          [&](const std::vector<Input>& files, std::vector<std::string>& subfolders) {
            take(files, subfolders);
          },
          [](const std::string&) {});
    } catch (const InputError&) {
      continue;  // it does not exist yet
    }
  }
  is_complete_ = are_all_named;
  next_listing_ = start + (PollClock::now() - start) * 200;
}

void NewFiles::take(const std::vector<Input>& files, std::vector<std::string>& subfolders) {
  bool has_dataset_file = false;
  for (const Input& input : files) {
    has_dataset_file |=
        input.file.extension() == ".h5" && input.file.stem() == input.file.parent_path().filename();
    if (seen_.insert(input.file.lexically_normal().native() + "::" + input.selector()).second)
      add(input);
  }
  // Lima's files count through the Bliss file that is named after their folder.
  std::erase_if(subfolders, [&](const fs::path& folder) {
    return has_dataset_file && without_numbers(folder.filename().native()) == "scan#";
  });
  if (options_.source.recursive)
    std::ranges::for_each(subfolders, [&](const fs::path& folder) { watch_folder(folder); });
}

bool NewFiles::has_seen(const fs::path& file) const {
  return seen_.contains(file.lexically_normal().native() + "::");
}

void NewFiles::add(const Input& input) {
  const NumberedName name(input.file.filename().native());
  const std::optional<size_t> counter = counter_of(name);
  std::string key = series_of(input.file) + "::" + input.selector(), labels;
  for (size_t field = 0; field < name.fields.size(); ++field) {
    if (field != counter) (name.may_count(field) ? key : labels) += '/' + name.fields[field];
  }
  FileGroup*& group = by_name_[key];
  if (group == nullptr) group = &groups_.emplace_back();
  group->is_counted = counter.has_value();
  group->latest_time = std::max(group->latest_time, watch_.note(input.file).modified);
  const int64_t count = counter ? name.count(*counter).value_or(0) : group->appeared;
  ++group->appeared;
  group->files.emplace(count, FileGroup::File{input, labels});
  watch_folder(input.file.parent_path());
}

std::unique_ptr<FileSupply> NewFiles::begin_series(FileGroup& group) {
  return std::make_unique<GroupSupply>(group, *this, !options_.source.trust.numbering);
}

}  // namespace ringsum
