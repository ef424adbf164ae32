// Package config reads atomgate's settings and checks their shape.
// example.yaml in this directory shows every key with its default.
package config

import "time"

// Embedded is the upstream URL of the in-memory store.
const Embedded = "embedded"

// AdminOff is the admin address that turns the admin listener off.
const AdminOff = "off"

// Config is a whole, checked configuration. It is not changed after Load.
type Config struct {
	Listen     string             `yaml:"listen"`
	Admin      string             `yaml:"admin"`
	StatusPage *bool              `yaml:"status_page"`
	DropIn     bool               `yaml:"drop_in"`
	Announce   string             `yaml:"announce"`
	ShardPorts string             `yaml:"shard_ports"`
	ReusePort  bool               `yaml:"reuse_port"`
	TLS        TLS                `yaml:"tls"`
	Upstream   Upstream           `yaml:"upstream"`
	Quotas     map[string]Quota   `yaml:"quotas"`
	Boards     []Board            `yaml:"boards"`
	Semaphores []Semaphore        `yaml:"semaphores"`
	Locks      Locks              `yaml:"locks"`
	Receipts   Receipts           `yaml:"receipts"`
	Keys       Keys               `yaml:"keys"`
	Policy     Policy             `yaml:"policy"`
	Budget     Budget             `yaml:"budget"`
	Commands   map[string]Command `yaml:"commands"`
	Users      []User             `yaml:"users"`
	Fleet      Fleet              `yaml:"fleet"`
	Limits     Limits             `yaml:"limits"`

	// Source is what the configuration was loaded from.
	Source Source `yaml:"-"`
}

// TLS secures the listener. With ClientCA, clients must show a certificate.
type TLS struct {
	Cert     string `yaml:"cert"`
	Key      string `yaml:"key"`
	ClientCA string `yaml:"client_ca"`
}

// Upstream says how to reach Redis.
type Upstream struct {
	URL          string   `yaml:"url"`
	Sentinel     Sentinel `yaml:"sentinel"`
	PasswordFile string   `yaml:"password_file"`
	CA           string   `yaml:"ca"`
	Cert         string   `yaml:"cert"`
	Key          string   `yaml:"key"`
	Timeout      Duration `yaml:"timeout"`
	// Seeds are further nodes of a cluster, for when the one in URL is down.
	Seeds List `yaml:"seeds"`
	// ServerName replaces the host of URL as the name that Redis's certificate must have.
	ServerName         string `yaml:"server_name"`
	InsecureSkipVerify bool   `yaml:"insecure_skip_verify"`
}

// Sentinel names a master and the sentinels that know where it is.
type Sentinel struct {
	Master       string `yaml:"master"`
	Addrs        List   `yaml:"addrs"`
	PasswordFile string `yaml:"password_file"`
	Username     string `yaml:"username"`
}

// Quota is a limit that callers cannot change, or with All a group of them.
// Plans and All are pointers so that programs can compare quotas with ==.
type Quota struct {
	Limit         *Int            `yaml:"limit"`
	Window        Window          `yaml:"window"`
	Timezone      string          `yaml:"timezone"`
	Algorithm     Word            `yaml:"algorithm"`
	Plans         *map[string]Int `yaml:"plans"`
	Per           Word            `yaml:"per"`
	Counts        Word            `yaml:"counts"`
	Adjustable    bool            `yaml:"adjustable"`
	Mode          Word            `yaml:"mode"`
	All           *List           `yaml:"all"`
	OnUnavailable Word            `yaml:"on_unavailable"`
	Block         Duration        `yaml:"block"`
	Anchor        Word            `yaml:"anchor"`
	CacheDenials  Duration        `yaml:"cache_denials"`
}

// Board describes the boards whose names match a glob.
type Board struct {
	Match    string `yaml:"match"`
	Order    Word   `yaml:"order"`
	Ties     Word   `yaml:"ties"`
	MaxSize  Int    `yaml:"max_size"`
	Period   Word   `yaml:"period"`
	Timezone string `yaml:"timezone"`
	Keep     *Int   `yaml:"keep"`
	Data     bool   `yaml:"data"`
	Grace    *Delay `yaml:"grace"`
}

// Semaphore says how many may hold the semaphores whose names match a glob.
type Semaphore struct {
	Match string `yaml:"match"`
	Max   *Int   `yaml:"max"`
}

// Locks bounds every lock, semaphore and once-record.
type Locks struct {
	MaxTTL   Duration `yaml:"max_ttl"`
	Replicas Int      `yaml:"replicas"`
}

// Receipts says how long request ids are remembered.
type Receipts struct {
	TTL Duration `yaml:"ttl"`
}

// Keys says what keys look like.
type Keys struct {
	Layout Layout `yaml:"layout"`
	Allow  List   `yaml:"allow"`
}

// Layout holds the key template of each kind of thing.
type Layout struct {
	Spins   string `yaml:"spins"`
	Quota   string `yaml:"quota"`
	Counter string `yaml:"counter"`
	Board   string `yaml:"board"`
	Lock    string `yaml:"lock"`
}

// Policy holds the mode of each rule.
type Policy struct {
	CrossSlot       Mode `yaml:"cross_slot"`
	KeyLayout       Mode `yaml:"key_layout"`
	ManagedKey      Mode `yaml:"managed_key"`
	Dangerous       Mode `yaml:"dangerous"`
	RawScript       Mode `yaml:"raw_script"`
	InlineLimit     Mode `yaml:"inline_limit"`
	LockWithoutTTL  Mode `yaml:"lock_without_ttl"`
	ReadModifyWrite Mode `yaml:"read_modify_write"`
	OneServer       Mode `yaml:"one_server"`
	BigValue        Mode `yaml:"big_value"`
	SlowCommand     Mode `yaml:"slow_command"`

	Audit bool `yaml:"audit"`
	// Exempt is a pointer so that programs can compare policies with ==.
	Exempt *[]Exemption `yaml:"exempt"`
}

// Exemption lets the uses pass that match every field it has.
type Exemption struct {
	Rule     Word `yaml:"rule,omitempty"`
	Commands List `yaml:"commands,omitempty,flow"`
	Keys     List `yaml:"keys,omitempty,flow"`
	Users    List `yaml:"users,omitempty,flow"`
	// Parameters are those that CONFIG GET and CONFIG SET may name.
	Parameters List   `yaml:"parameters,omitempty,flow"`
	Reason     string `yaml:"reason,omitempty"`
}

// Fleet names the sidecars that share their reports through Redis.
type Fleet struct {
	Name string `yaml:"name"`
}

// Budget bounds the time that a script may spend inside Redis.
type Budget struct {
	Limit    Duration `yaml:"limit"`
	LogLen   Int      `yaml:"log_len"`
	Action   Word     `yaml:"action"`
	Strikes  Int      `yaml:"strikes"`
	Cooldown Duration `yaml:"cooldown"`
}

// Command is a command that a team adds from a Lua file.
type Command struct {
	Summary string     `yaml:"summary"`
	Script  string     `yaml:"script"`
	Args    []Argument `yaml:"args"`
	Keys    List       `yaml:"keys"`
	Budget  Duration   `yaml:"budget"`
	Takes   *Takes     `yaml:"takes"`
	Holds   *Holds     `yaml:"holds"`
}

// Holds is a lock that must be held for a Command's script to run. Both name arguments of that command.
type Holds struct {
	Lock  string `yaml:"lock"`
	Token string `yaml:"token"`
}

// Takes is a take that is charged before a Command's script runs. All but Quota name arguments of that command.
type Takes struct {
	Quota   string `yaml:"quota"`
	Subject string `yaml:"subject"`
	Cost    string `yaml:"cost"`
	Plan    string `yaml:"plan"`
	Member  string `yaml:"member"`
	TZ      string `yaml:"tz"`
	Anchor  string `yaml:"anchor"`
	// By has the argument of each word. It is a pointer so that programs can compare takes with ==.
	By *map[string]string `yaml:"by"`
}

// Argument is one typed argument of a Command. Min and Max are written as
// values of its type, and bound the length of an id or string.
type Argument struct {
	Name string `yaml:"name"`
	Type Word   `yaml:"type"`
	Min  string `yaml:"min"`
	Max  string `yaml:"max"`
}

// User is someone who may connect. A list that is left out allows everything; an empty one, nothing.
type User struct {
	Name           string `yaml:"name"`
	PasswordSHA256 List   `yaml:"password_sha256"`
	Commands       List   `yaml:"commands"`
	Keys           List   `yaml:"keys"`
	// Policy has the rules whose mode differs for this user.
	Policy map[string]Mode `yaml:"policy"`
	// MaxClients and MaxRate are nil for no limit.
	MaxClients *Int `yaml:"max_clients"`
	MaxRate    *Int `yaml:"max_rate"`
}

// Limits bounds what clients can use.
type Limits struct {
	MaxClients      Int      `yaml:"max_clients"`
	MaxRequest      Size     `yaml:"max_request"`
	MaxClientOutput Size     `yaml:"max_client_output"`
	Drain           Duration `yaml:"drain"`
	DrainDelay      Delay    `yaml:"drain_delay"`
	// Memory is 0 if it is to come from the environment.
	Memory Size `yaml:"memory"`
}

func defaults() *Config {
	return &Config{
		Listen:   "127.0.0.1:6380",
		Admin:    "127.0.0.1:9380",
		Upstream: Upstream{Timeout: Duration(2 * time.Second)},
		Locks:    Locks{MaxTTL: Duration(24 * time.Hour)},
		Receipts: Receipts{TTL: Duration(10 * time.Minute)},
		Keys: Keys{Layout: Layout{
			Spins:   "{<id>}:spins",
			Quota:   "{<id>}:quota:<name>",
			Counter: "{<id>}:counter",
			Board:   "{<id>}:board",
			Lock:    "{<id>}:lock",
		}},
		Policy: Policy{
			CrossSlot: Deny, KeyLayout: Deny, ManagedKey: Deny, Dangerous: Deny,
			RawScript: Off, InlineLimit: Off, LockWithoutTTL: Warn, ReadModifyWrite: Warn,
			OneServer: Warn, BigValue: Warn, SlowCommand: Warn,
		},
		Budget: Budget{
			Limit: Duration(10 * time.Millisecond), LogLen: 128,
			Action: "log", Strikes: 3, Cooldown: Duration(30 * time.Second),
		},
		Limits: Limits{MaxClients: 10000, MaxRequest: 64 << 20, MaxClientOutput: 256 << 20, Drain: Duration(5 * time.Second)},
	}
}
