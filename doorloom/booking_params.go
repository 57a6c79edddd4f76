package doorloom

// BookingParams describes a new booking. What is zero is left out.
type BookingParams struct {
	// ExternalID is your own id for it.
	ExternalID string `json:"external_booking_id,omitzero"`
	// PropertyExternalID names the property that all the Units belong to.
	PropertyExternalID string         `json:"property_external_id,omitzero"`
	Units              []BookingUnit  `json:"units,omitzero"`
	CheckIn            Date           `json:"check_in,omitzero"`
	CheckOut           Date           `json:"check_out,omitzero"`
	Guest              Guest          `json:"guest,omitzero"`
	Pricing            BookingPricing `json:"pricing,omitzero"`
	Source             Source         `json:"source,omitzero"`
	// Status is, for example, "confirmed".
	Status string `json:"status,omitzero"`
	Notes  string `json:"notes,omitzero"`
	// Extra is the caller's own struct or map of further fields, at any depth.
	Extra any `json:"extra,omitzero"`
}

// BookingPatch is a change to a booking. What is unset is left out.
type BookingPatch struct {
	// IfRevision makes the change apply only to that revision of the booking.
	IfRevision Opt[int64]          `json:"if_revision,omitzero"`
	Units      Opt[[]BookingUnit]  `json:"units,omitzero"`
	CheckIn    Opt[Date]           `json:"check_in,omitzero"`
	CheckOut   Opt[Date]           `json:"check_out,omitzero"`
	Guest      Opt[GuestPatch]     `json:"guest,omitzero"`
	Pricing    Opt[BookingPricing] `json:"pricing,omitzero"`
	Status     Opt[string]         `json:"status,omitzero"`
	Notes      Opt[string]         `json:"notes,omitzero"`
	// Extra is the caller's own struct or map of further fields, at any depth.
	Extra any `json:"extra,omitzero"`
}

// BookingUnit is one unit of a booking.
type BookingUnit struct {
	ExternalID string     `json:"external_unit_id,omitzero"`
	Adults     Opt[int]   `json:"adults,omitzero"`
	Children   Opt[int]   `json:"children,omitzero"`
	MealPlan   MealPlan   `json:"meal_plan,omitzero"`
	StayPrice  Opt[Price] `json:"stay_price,omitzero"`
}

// MealPlan is the meals that a stay includes.
type MealPlan string

// The meal plans that are known.
const (
	RoomOnly  MealPlan = "EP"
	Breakfast MealPlan = "CP"
	HalfBoard MealPlan = "MP"
	FullBoard MealPlan = "AP"
)

// Guest is who stays.
type Guest struct {
	Name      string `json:"name,omitzero"`
	PhoneCode string `json:"phone_code,omitzero"`
	Mobile    string `json:"mobile,omitzero"`
}

// GuestPatch is a change to a [Guest]. What is unset is left out.
type GuestPatch struct {
	Name      Opt[string] `json:"name,omitzero"`
	PhoneCode Opt[string] `json:"phone_code,omitzero"`
	Mobile    Opt[string] `json:"mobile,omitzero"`
}

// BookingPricing is what a booking costs.
type BookingPricing struct {
	Total    Opt[Price] `json:"total,omitzero"`
	Currency string     `json:"currency,omitzero"`
}

// Source is where a booking came from.
type Source struct {
	// Channel is, for example, "walk_in".
	Channel   string `json:"channel,omitzero"`
	Reference string `json:"reference,omitzero"`
}
